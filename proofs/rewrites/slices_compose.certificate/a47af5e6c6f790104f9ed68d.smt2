; What was simplified in the meaning of Slice.
; `unsat` shows: (5 = 2147483647) = false and (5 = 9223372036854775807) = false and (0 <= 1) = true and (0 <= 5) = true and max(1, -1) = 1 and max(1, 0) = 1 and max(5, -1) = 5 and max(5, 0) = 5 and max(min(5, N) - 1, 0) = min(5, N) - 1 and min(1, N) = 1 and min(5, N) - 1 = ((min(5, N) - 1)*1) + 0 and 1*-1 = -1 and 1*1 = 1 and 1*i1 = i1 and 1 + N = N + 1 and 1 + i1 = i1 + 1 and 5 + N = N + 5 and min(5, N) + -1 = min(5, N) - 1 and (min(5, N) - 1) + 1 = min(5, N) and wrap(1) = 1 and wrap(5) = 5 and 0 <= 0 and 0 + 1 <= 1
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(define-fun t1 () Int (ite (<= 5 n1) 5 n1))
(define-fun t2 () Int (+ (- 1) t1))
(declare-fun i1 () Int)
(assert (and (<= 0 i1) (< i1 t2)))
(define-fun t3 () Int (- 1))
(assert (not (and (and (and (and (= (= 5 2147483647) false) (= (= 5 9223372036854775807) false)) (and (= (<= 0 1) true) (and (= (<= 0 5) true) (= (ite (>= 1 t3) 1 t3) 1)))) (and (and (= (ite (>= 1 0) 1 0) 1) (and (= (ite (>= 5 t3) 5 t3) 5) (= (ite (>= 5 0) 5 0) 5))) (and (= (ite (>= t2 0) t2 0) t2) (and (= (ite (<= 1 n1) 1 n1) 1) (= t2 (+ (* t2 1) 0)))))) (and (and (and (= (* 1 t3) t3) (and (= (* 1 1) 1) (= (* 1 i1) i1))) (and (= (+ 1 n1) (+ 1 n1)) (and (= (+ 1 i1) (+ 1 i1)) (= (+ 5 n1) (+ 5 n1))))) (and (and (= (+ t1 t3) t2) (and (= (+ t2 1) t1) (= (ite (and (<= (- 9223372036854775808) 1) (<= 1 9223372036854775807)) 1 (+ (- 9223372036854775808) (mod (- 1 (- 9223372036854775808)) 18446744073709551616))) 1))) (and (= (ite (and (<= (- 9223372036854775808) 5) (<= 5 9223372036854775807)) 5 (+ (- 9223372036854775808) (mod (- 5 (- 9223372036854775808)) 18446744073709551616))) 5) (and (<= 0 0) (<= (+ 0 1) 1))))))))
(check-sat)
